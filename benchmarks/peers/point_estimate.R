# Rscript point_estimate.R DATA FORMULA GATE FAMILY: glmmTMB's seconds, with standard errors, on
# one thread and on two; then the level's coefficients, and their errors.
suppressMessages(library(glmmTMB))
given <- commandArgs(TRUE)
data <- read.csv(given[1], stringsAsFactors = TRUE)
family <- eval(parse(text = given[4]))
fit <- function(threads) {
  control <- glmmTMBControl(parallel = threads)
  glmmTMB(as.formula(given[2]), data, family, as.formula(given[3]), control = control)
}
seconds <- function(threads) {
  times <- c()
  # A quick fit is repeated, so that loading the package's code does not count.
  while (length(times) < 5 && sum(times) < 3) {
    times <- c(times, system.time(last <<- fit(threads))[["elapsed"]])
  }
  median(times)
}
both <- c(seconds(1), seconds(2))
cat("\n", both, coef(summary(last))$cond[, 1:2], "\n")
