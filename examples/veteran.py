"""Fit the VA lung cancer trial, print the results, and write veteran.png and veteran.nc."""

import bnpsurv as bs

trial = bs.datasets.load("veteran")
model = bs.models.beta_process("Surv(time, status) ~ karno + age + trt", trial)
fit = bs.sample(model, random_seed=1)

patients = {"karno": [40, 80], "age": 60, "trt": 1}
print(bs.summary(fit, patients, tau=365)[["text"]])
bs.plot_survival(fit, patients, until=600).savefig("veteran.png", dpi=120)
fit.to_netcdf("veteran.nc")
