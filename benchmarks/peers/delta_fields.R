# Rscript delta_fields.R FOLDER: a Laplace fit and bias-corrected totals, of the matrices in FOLDER.
suppressMessages(library(TMB))
setwd(commandArgs(TRUE)[1])
invisible(compile("delta_fields.cpp", flags = "-O2 -w", framework = "TMBad", openmp = FALSE))
dyn.load(dynlib("delta_fields"))
sparse <- function(name) as(Matrix::readMM(paste0(name, ".mtx")), "generalMatrix")
dense <- function(name) as.matrix(read.table(paste0(name, ".txt")))
data <- list(
  y = c(dense("y")), X = dense("X"), year = c(dense("year")), A = sparse("A"),
  mesh = list(M0 = sparse("M0"), M1 = sparse("M1"), M2 = sparse("M2")),
  grid_X = dense("grid_X"), grid_A = sparse("grid_A"), area = 4, with_totals = 0L
)
nodes <- ncol(data$A)
years <- max(data$year) + 1
start <- list(
  beta = matrix(0, ncol(data$X), 2), log_kappa = c(-2, -2), log_tau = matrix(1, 2, 2),
  log_shape = 0, space = matrix(0, nodes, 2), yearly = matrix(0, nodes, 2 * years),
  tilt = numeric(0)
)
start$beta[seq_len(years), 2] <- log(mean(data$y[data$y > 0]))
objective <- function(values, ...) {
  MakeADFun(data, values, random = c("space", "yearly"), DLL = "delta_fields", silent = TRUE, ...)
}

began <- proc.time()[["elapsed"]]
model <- objective(start)
best <- nlminb(model$par, model$fn, model$gr, control = list(eval.max = 2000, iter.max = 1000))
curvature <- optimHess(best$par, model$fn, model$gr)
found <- model$env$parList(par = model$env$last.par.best)
fitted <- proc.time()[["elapsed"]]

data$with_totals <- 1L
errors <- sdreport(objective(found), best$par, curvature)$sd
found$tilt <- numeric(years)
tilted <- objective(found, intern = TRUE, inner.control = list(sparse = TRUE, lowrank = TRUE))
totals <- tail(c(tilted$gr(tilted$par)), years)
cat("\n", fitted - began, proc.time()[["elapsed"]] - fitted, log(totals), errors, "\n")
