# Prints what rstpm2 or brms takes on a CSV file. Its outcome is time and event, or left and right.
suppressMessages(library(survival))
arguments <- commandArgs(TRUE)
frame <- read.csv(arguments[2])
covariates <- grep("^x", names(frame), value = TRUE)

if (arguments[1] == "rstpm2") {
  suppressMessages(library(rstpm2))
  outcome <- "Surv(time, event)"
  if ("left" %in% names(frame)) {
    frame$code <- ifelse(frame$left == 0, 2, ifelse(is.finite(frame$right), 3, 0))
    frame$time <- ifelse(frame$code == 2, frame$right, frame$left)
    frame$upper <- ifelse(frame$code == 3, frame$right, frame$time)
    outcome <- "Surv(time, upper, code, type = 'interval')"
  }
  formula <- reformulate(covariates, str2lang(outcome))
  once <- function() system.time(pstpm2(formula, data = frame))[["elapsed"]]
  cat(sprintf('{"seconds": %f}\n', median(replicate(3, once()))))
} else {
  suppressMessages(library(brms))
  formula <- reformulate(covariates, quote(time | cens(1 - event)))
  fit <- brm(formula, frame, brmsfamily("cox"), chains = 2, seed = 1, refresh = 0)
  # Warm-up and sampling, on one core, without the time to compile.
  seconds <- sum(rstan::get_elapsed_time(fit$fit))
  ess <- min(summary(fit)$fixed[covariates, "Bulk_ESS"])
  cat(sprintf('{"ess_per_cpu": %f}\n', ess / seconds))
}
