# Prints the median seconds that coxph takes on a CSV file, with the terms given or else all columns.
# For the latter it also times coxph.fit, which has no formula, checks, residuals or concordance.
library(survival)
arguments <- commandArgs(TRUE)
frame <- read.csv(arguments[1])
seconds <- function(work) {
  once <- function() {
    started <- Sys.time()
    work()
    as.numeric(Sys.time() - started, units = "secs")
  }
  median(replicate(if (prod(dim(frame)) > 3e5) 3 else 9, once()))
}
terms <- if (length(arguments) > 1) arguments[2] else "."
whole <- seconds(function() coxph(as.formula(paste("Surv(time, event) ~", terms)), frame))
x <- as.matrix(frame[setdiff(names(frame), c("time", "event"))]) + 0  # it takes no integers
y <- Surv(frame$time, frame$event)
bare <- function() coxph.fit(x, y, NULL, NULL, NULL, coxph.control(), NULL, "efron", NULL, FALSE)
cat(sprintf('{"seconds": %f, "coxph.fit": %f}\n', whole, if (length(arguments) > 1) 0 else seconds(bare)))
