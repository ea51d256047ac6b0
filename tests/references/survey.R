# python tests/surveyed.py | Rscript tests/references/survey.R > tests/references/survey.csv
suppressMessages(library(survey))
design <- svydesign(~psu, strata = ~stratum, weights = ~w, nest = TRUE, data = read.csv("stdin"))
level <- svyglm(y ~ x + urban, subset(design, y > 0), family = Gamma("log"))
zero <- svyglm(I(y == 0) ~ x + urban, design, family = quasibinomial())
mean <- svymean(~y, design)
terms <- c("Intercept", "x", "urban")
write.csv(data.frame(
  name = c(sprintf("level[%s]", terms), sprintf("zero[%s]", terms), "mean"),
  estimate = signif(c(coef(level), coef(zero), coef(mean)), 6),
  error = signif(c(SE(level), SE(zero), SE(mean)), 6)
), row.names = FALSE, quote = FALSE)
