"""The designs of the coverage study, by kind. A new design is a new row."""

from .design import HELD_OUT, Design
from .lifetime import Lifetime

MAIN = ("beta", "Dirichlet")
COX = ("beta", "gamma", "compound Poisson", "beta-Stacy")
JUMPS = (*COX, "Dirichlet", "observable Dirichlet", "sticks")
TREE, MIXTURES = ("Pólya tree",), ("lognormal mixture", "Weibull mixture")
SMOOTH = TREE + MIXTURES
CAUSES = ("beta", "observable Dirichlet")
GROUPS = ("Dirichlet", *TREE, "lognormal mixture")
BOOTSTRAP = ("bootstrap",)
HAZARD = ("smooth hazard",)
LATE = (0.6, 0.8, 1.0)


def _rare(models, size, events, **more):
    """`events` are expected in all, before any dropout."""
    return Design(models, size, hazard=events / size, **more)


def _common(truth):
    return [
        Design(JUMPS + SMOOTH, 50, truth, dropout=0.5),
        Design((*MAIN, *SMOOTH), 200, truth, dropout=1.5),
        Design(MAIN, 200, truth, dropout=0.5, observation="rounded"),
        Design(TREE, 200, truth, dropout=0.5, observation="grouped"),
        Design(("beta",), 200, truth, dropout=0.5, x="normal", effect=0.5),
    ]


DESIGNS = {
    "common events": [
        *_common("bathtub"),
        *_common("two waves"),
        Design((*MAIN, *TREE), 1000, "two waves", dropout=0.5),
        Design(COX, 1000, "bathtub", dropout=0.5, observation="rounded", x="normal", effect=0.5),
    ],
    "n = 20": [
        Design((*MAIN, *SMOOTH), 20, "bathtub", hazard=0.8, dropout=0.3),
        Design(("beta",), 20, "two waves", hazard=0.8, dropout=0.3, x="treated", effect=0.7),
    ],
    "rare events": [
        *(_rare((*MAIN, *TREE), size, events) for size in (50, 200) for events in (0.5, 2, 5)),
        _rare(MIXTURES, 50, 0.5),
        _rare(MIXTURES, 200, 2),
        _rare(JUMPS + SMOOTH, 200, 5, truth="bathtub", dropout=1.5),
        _rare(("beta",), 200, 3, x="normal", effect=0.5),
        _rare(("Dirichlet", *TREE), 100_000, 2),
        _rare(("Dirichlet",), 100_000, 10, dropout=2.0),
    ],
    "two arms": [
        _rare(("beta", *GROUPS), 200, 3, x="arm"),
        _rare(("beta", "lognormal mixture"), 200, 3, x="treated"),
        _rare(MAIN, 200, 10, x="arm", dropout=1.0),
        _rare(("Dirichlet",), 200, 2, x="arm", effect=1.1),
        Design(("Dirichlet", *TREE), 100, "two waves", dropout=0.5, x="arm"),
    ],
    "competing causes": [
        Design(CAUSES, 400, hazard=1.0, dropout=0.5, x="arm", causes=(0.025,)),
        Design(CAUSES, 400, "bathtub", hazard=0.01, x="arm", causes=(0.01,)),
    ],
    "cure plateau": [
        Design((*MAIN, *SMOOTH), 200, "cure", hazard=0.6, dropout=1.0),
        Design(MAIN, 200, "cure", hazard=0.6, given=0.5, times=LATE),
    ],
    "late entry and given=": [
        Design(MAIN, 200, "bathtub", hazard=1.0, dropout=0.5, entry="rolling"),
        Design(MAIN, 200, hazard=0.5, entry="thin"),
        Design(MAIN, 200, hazard=0.5, entry="thin", given=0.5, times=LATE),
        Design(("beta",), 200, dropout=0.5, entry="rolling", x="normal", effect=0.5),
        _rare(("beta", "sticks", *GROUPS), 200, 4, given=0.5, times=LATE),
    ],
    "strata": [
        Design(COX[:2], 400, x="treated", effect=0.7, set_size=2),
        Design(("beta",), 400, x="normal", set_size=2, confounding=1.0),
        Design(("beta",), 250, dropout=0.5, x="normal", effect=0.5, set_size=5, confounding=1.0),
        Design(("beta",), 450, hazard=0.5, x="normal", effect=0.5, set_size=15, confounding=0.5),
        _rare(("beta",), 450, 4, x="treated", set_size=15),
    ],
    "awkward covariates": [
        Design(("beta",), 200, dropout=1.0, x="normal", effect=0.7, dropout_effect=1.0),
        Design(("beta",), 200, hazard=0.5, dropout=0.5, x="skewed", effect=0.1),
        Design(("beta",), 200, hazard=3.0, x="skewed", effect=-0.3),
        Design(("beta",), 100, hazard=3.0, x="normal", effect=2.0),
        Design(("beta",), 300, hazard=100.0, x="normal", effect=3.5),
    ],
    "intervals": [
        Design(GROUPS, 200, "bathtub", observation="current status"),
        Design((*GROUPS, "Weibull mixture"), 200, "bathtub", observation="visits"),
        _rare(GROUPS, 200, 3, observation="visits"),
    ],
    "clusters": [
        *(
            Design(
                BOOTSTRAP,
                20 * count,
                dropout=0.5,
                x=x,
                effect=effect,
                clusters=count,
                correlation=0.2,
                treated_clusters=share,
            )
            for count in (15, 30, 100)
            for x, effect, share in (
                ("treated", 0.5, 0.5),
                ("treated", 0.0, None),
                ("arm", 0.0, 0.5),
            )
        ),
        Design(BOOTSTRAP, 600, x="treated", clusters=30, correlation=0.2, treated_clusters=0.2),
        Design(
            BOOTSTRAP,
            600,
            x="treated",
            effect=0.7,
            observation="rounded",
            hazard=4.0,
            clusters=30,
            correlation=0.1,
        ),
    ],
    "propensity weights": [
        Design(
            BOOTSTRAP,
            size,
            "bathtub",
            dropout=0.5,
            x=x,
            effect=effect,
            correlation=0.3,
            propensity=strength,
        )
        for size, strength in ((100, 0.7), (500, 1.2))
        for x, effect in (("treated", 0.5), ("arm", 0.0))
    ],
    "bootstrap, rare events": [
        *(_rare(BOOTSTRAP, 200, events, x=x) for events in (3, 7) for x in ("treated", "arm")),
        _rare(BOOTSTRAP, 200, 3, x="treated", effect=1.1),
        _rare(BOOTSTRAP, 200, 5, x="normal", effect=0.5),
        *(
            _rare(BOOTSTRAP, 400, 6, x=x, correlation=0.3, propensity=0.7)
            for x in ("treated", "arm")
        ),
        *(
            _rare(BOOTSTRAP, 600, 8, x=x, clusters=30, correlation=0.2, treated_clusters=0.5)
            for x in ("treated", "arm")
        ),
    ],
    "bootstrap, other designs": [
        Design(BOOTSTRAP, 20, "bathtub", hazard=0.8, dropout=0.3),
        Design(BOOTSTRAP, 400, x="treated", effect=0.7, set_size=2),
        Design(BOOTSTRAP, 200, dropout=0.5, entry="rolling", x="normal", effect=0.5),
        Design(BOOTSTRAP, 400, hazard=1.0, dropout=0.5, x="arm", causes=(0.025,)),
        Design(BOOTSTRAP, 200, hazard=3.0, x="skewed", effect=-0.3),
        Design(BOOTSTRAP, 100, hazard=3.0, x="normal", effect=2.0),
        _rare(BOOTSTRAP, 200, 4, given=0.5, times=LATE),
    ],
    "smooth, right censoring": [
        *(
            Design(HAZARD, 200, truth, dropout=0.5, x="normal", effect=0.5)
            for truth in ("bathtub", "two waves", *HELD_OUT)
        ),
        Design(HAZARD, 1000, "two waves", dropout=0.5, x="treated", effect=0.5),
        Design(HAZARD, 20, "bathtub", hazard=0.8, dropout=0.3),
        Design(HAZARD, 100, hazard=3.0, x="normal", effect=2.0),
        Design(HAZARD, 200, dropout=0.5, entry="rolling", x="normal", effect=0.5),
        Design(HAZARD, 400, hazard=1.0, dropout=0.5, x="arm", causes=(0.025,)),
        Design(
            HAZARD, 300, "bathtub", hazard=0.7, x="normal", effect=0.5, set_size=15, confounding=0.5
        ),
    ],
    "smooth, intervals": [
        *(
            Design(HAZARD, 200, truth, observation=observation, x="normal", effect=0.5)
            for observation in ("current status", "visits")
            for truth in ("bathtub", "two waves")
        ),
        Design(HAZARD, 200, "hump", dropout=0.5, observation="grouped", x="treated", effect=0.5),
        *(
            Design(
                HAZARD, 200, truth, observation="visits", entry="rolling", x="normal", effect=0.5
            )
            for truth in ("bathtub", "late rise")
        ),
    ],
    "smooth, rare events": [
        *(_rare(HAZARD, 200, events) for events in (0.5, 4)),
        _rare(HAZARD, 200, 5, truth="bathtub", dropout=1.5),
        *(_rare(HAZARD, 200, 3, x=x) for x in ("arm", "treated")),
        _rare(HAZARD, 200, 4, observation="visits"),
        _rare(HAZARD, 200, 4, given=0.5, times=LATE),
        _rare(HAZARD, 300, 4, x="treated", set_size=15),
    ],
    "smooth, changing effects": [
        *(
            Lifetime(HAZARD, 400, dropout=0.5, change=change, tv=True)
            for change in ("constant", "fading", "crossing")
        ),
        Lifetime(HAZARD, 400, "hump", observation="visits", change="fading", tv=True),
        Lifetime(HAZARD, 100, "rising", dropout=0.5, change="crossing", tv=True),
    ],
    "smooth, cure and tails": [
        *(
            Lifetime(HAZARD, 300, truth, dropout=0.5)
            for truth in ("cure", "slow cure", "rising", "falling", "hump", "bathtub")
        ),
        *(
            Lifetime(HAZARD, 400, truth, dropout=0.3, background=True)
            for truth in ("cure", "falling")
        ),
    ],
    "held out": [
        design
        for truth in HELD_OUT
        for design in (
            Design((*MAIN, *SMOOTH), 50, truth, dropout=0.5),
            Design(("beta",), 200, truth, dropout=1.0, x="normal", effect=0.5),
            _rare((*MAIN, *SMOOTH), 200, 3, truth=truth, dropout=0.5),
            _rare(("Dirichlet",), 200, 6, truth=truth, x="arm"),
        )
    ],
}
