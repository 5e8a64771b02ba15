# Prints the seconds that 1,000 Cox fits take on a CSV file, each with random weights.
library(survival)
frame <- read.csv(commandArgs(TRUE))
x <- as.matrix(frame[setdiff(names(frame), c("time", "event"))])
y <- Surv(frame$time, frame$event)
start <- coef(coxph(y ~ x))
timed <- function(refit) system.time(for (draw in 1:1000) refit(rexp(nrow(x))))[["elapsed"]]
whole <- timed(function(w) coxph(y ~ x, weights = w, robust = FALSE))
bare <- timed(function(w) {
  coxph.fit(x, y, NULL, NULL, start, coxph.control(), w, "efron", NULL, resid = FALSE)
})
cat(sprintf('{"coxph": %f, "coxph.fit": %f}\n', whole, bare))
