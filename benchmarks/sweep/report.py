"""The sweep's tables."""

from ..tables import show
from .jobs import ONCE, QUERIES
from .run import BY_PYMC, FIT, SIZES

_WORST = 10


def show_worst(found):
    """`found` has the results of `run.measure` by design, as they come back from JSON."""
    fits, jobs = {}, {}
    for design, by_size in found.items():
        small, large = (by_size[str(rows)] for rows in SIZES)
        fits[design] = {
            "route": large["route"],
            **{
                f"{FIT}, {rows:,}": own[FIT][0]
                for rows, own in zip(SIZES, (small, large), strict=True)
            },
            "added MB": large[FIT][1],
            **{
                f"{BY_PYMC}, {rows:,}": own.get(BY_PYMC, [None])[0]
                for rows, own in zip(SIZES, (small, large), strict=True)
            },
        }
        for job in large.keys() & small.keys() - {"route", FIT, BY_PYMC}:
            jobs[design, job] = {
                "seconds": large[job][0],
                "over the fit": large[job][0] / large[FIT][0],
                f"over that for {SIZES[0]} rows": large[job][0] / small[job][0],
                "added MB": large[job][1],
            }
    if refused := (QUERIES | ONCE).keys() - {job for _, job in jobs}:
        print(f"No design answered {sorted(refused)}.\n")
    show("Seconds for each fit", fits)
    for column in ("over the fit", f"over that for {SIZES[0]} rows", "added MB"):
        worst = sorted(jobs, key=lambda key: -jobs[key][column])[:_WORST]
        title = f"The worst of {len(jobs):,} queries on {SIZES[1]:,} rows, by '{column}'"
        show(title, {"; ".join(key): jobs[key] for key in worst})
    by_design = {key[0]: key for key in sorted(jobs, key=lambda key: jobs[key]["over the fit"])}
    show("Each design's worst query", {"; ".join(key): jobs[key] for key in by_design.values()})
    ratios = sorted(own["over the fit"] for own in jobs.values())
    median, most = (ratios[int(len(ratios) * share)] for share in (0.5, 0.95))
    print(f"The median query takes {median:.2g} fits, and 95% take under {most:.2g}.\n")
