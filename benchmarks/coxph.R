# Prints the median seconds that coxph takes on a CSV file.
library(survival)
frame <- read.csv(commandArgs(TRUE))
once <- function() {
  started <- Sys.time()
  coxph(Surv(time, event) ~ ., frame)
  as.numeric(Sys.time() - started, units = "secs")
}
cat(sprintf('{"seconds": %f}\n', median(replicate(if (nrow(frame) > 50000) 3 else 9, once()))))
