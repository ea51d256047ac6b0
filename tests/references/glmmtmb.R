# Writes glmmtmb.json: glmmTMB 1.1.14's estimates and standard errors, under twopart's names.
# Run it from the project's folder, with TWOPART_SHARED set.
library(glmmTMB)

read <- function(name) {
  bundled <- file.path("src/twopart/datasets", paste0(name, ".csv"))
  shared <- file.path(Sys.getenv("TWOPART_SHARED"), "data", paste0(name, ".csv"))
  data <- read.csv(if (file.exists(bundled)) bundled else shared)
  # twopart sorts labels by a leading number, and then without regard to case.
  leading <- function(x) suppressWarnings(as.numeric(sub("\\D.*", "", x)))
  by_label <- function(x) factor(x, unique(x[order(leading(x), tolower(x), method = "radix")]))
  data[] <- lapply(data, function(x) if (is.character(x)) by_label(x) else x)
  data
}

case <- function(data, model, formula, family, zi = ~0, reml = FALSE) {
  of <- function(kind, restricted = FALSE) {
    table <- summary(glmmTMB(formula, read(data), family, ziformula = zi, REML = restricted)$sdr)
    unname(table[rownames(table) == kind, , drop = FALSE])
  }
  # The dispersion is a logarithm, and Tweedie's power is logit(power - 1).
  list(data = data, model = model, level = of("beta"), zero = of("betazi"),
       dispersion = of("betadisp", reml), scalars = of("psi", reml && model$family == "tweedie"))
}

counts <- cbind(diseased, total - diseased) ~ trt + (1 | block:trt)
grapes <- function(name, family, zi = ~0) {
  model <- list(formula = "diseased ~ trt + (1 | block:trt)", family = name, trials = "total")
  if (startsWith(name, "zero")) model$zero <- "1"
  case("grapes", model, counts, family, zi)
}
roots <- function(name, family) {
  model <- list(formula = "roots ~ photo + bap", family = name, zero = "scale(photo)", trials = 20)
  case("appleshoots", model, cbind(roots, 20 - roots) ~ photo + bap, family, ~ scale(photo))
}
plain <- function(data, formula, name, family, ...) {
  case(data, list(formula = formula, family = name), as.formula(formula), family, ...)
}

# With a dozen coefficients on so few rows, plain maximum likelihood understates the dispersion by
# about a standard error. There it is taken from REML, which integrates the coefficients out as a
# posterior does. So is the power, which is part of the variance too.
cases <- list(
  plain("fineroot", "RLD ~ Stock * Zone + (1 | Plant)", "tweedie", tweedie()),
  plain("nettle", "nettle ~ gen + (1 | block)", "tweedie", tweedie(), reml = TRUE),
  plain("nsw", "re78 ~ treat + age + educ", "tweedie", tweedie()),
  plain("hoppers", "I(hoppers / 100) ~ gen + (1 | rep)", "ordered_beta", ordbeta(), reml = TRUE),
  plain("loss_aversion", "invest ~ grade + arrangement + male", "ordered_beta", ordbeta()),
  plain("cover_demo", "y ~ x", "ordered_beta", ordbeta()),
  grapes("binomial", binomial()),
  grapes("betabinomial", betabinomial()),
  grapes("zero_inflated_binomial", binomial(), ~1),
  roots("zero_inflated_binomial", binomial()),
  roots("zero_inflated_betabinomial", betabinomial())
)
lines <- sapply(cases, jsonlite::toJSON, auto_unbox = TRUE, digits = I(6))
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "tests/references/glmmtmb.json")
