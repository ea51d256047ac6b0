# Rscript curves.R DATA GRID OUT: each run's two parts by mgcv (REML), on their link scales.
suppressMessages(library(mgcv))
paths <- commandArgs(TRUE)
grid <- read.csv(paths[2])
both <- function(run, k) {
  level <- gam(y ~ s(x, k = k), Gamma("log"), run[run$y > 0, ], method = "REML")
  zero <- gam(y == 0 ~ s(x, k = k), binomial(), run, method = "REML")
  c(predict(level, grid), predict(zero, grid))
}
runs <- read.csv(paths[1])
found <- parallel::mclapply(split(runs, runs$run), function(run) c(both(run, 10), both(run, 20)),
                            mc.cores = 2)
write.table(do.call(rbind, found), paths[3], row.names = FALSE, col.names = FALSE)
