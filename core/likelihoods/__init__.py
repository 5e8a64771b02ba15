"""The parts of likelihoods that classical estimators and priors share."""
