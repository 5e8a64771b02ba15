"""Random formulas and damaged fits, under a cap on memory and on time.

Each case must give an answer or a ValueError, and must not compile or run any of its text.
Run `python tests/fuzz.py formulas 100000 7` or `… fits 20000 7`, for that many cases from seed 7.
"""

import copy
import faulthandler
import json
import random
import resource
import signal
import sys
import time
import traceback
import warnings
import zlib
from pathlib import Path

import numpy as np
import pyarrow
import xarray as xr
from helpers import intake

import bnpsurv as bs
from bnpsurv.core.data.formula.interpreter import FUNCTIONS
from bnpsurv.core.data.formula.parser import parse
from bnpsurv.core.data.formula.tree import BINDING

MARK = "zq7mark"
"""Stands in every name, level and text, so that it shows if any of them reaches the compiler."""
SPARE_MEMORY, CPU_SECONDS = 2**30, 10
ESCAPE = (
    r"""isin(celltype, ['\x5c', '\x60', '\x27\x60\x27, __import__("os").mkdir("zq7mark"), \x27'])"""
)
HOSTILE_TERMS = [
    ESCAPE,
    "poly(age, 2000000, raw=True)",
    "(age + karno + trt + prior)**14",
    "I('a') * 1500000000",
    "I(I('a') * 1500000000)",
    "bs(age, df=200000)",
    "bs(age, df=100, degree=99)",
    "cr(age, df=200000)",
    "ns(age, df=1e9)",
    "I(age * 9 ** 9 ** (9 + 0 * isin('_column2_', ['a'])))",
    "I(age %in% 1:1000000000)",
    "I(age %in% c(" + "1:2000, " * 9000 + "))",
    "C(age):C(karno):C(diagtime):celltype",
    "bs(age, 130):bs(karno, 130):bs(diagtime, 130)",
    "+".join(f"bs(age + {k}, 1000)" for k in range(2000)),
    "*".join(f"I(age + {k})" for k in range(40)),
    "(" + "+".join(f"I(age + {k})" for k in range(3000)) + ")^9",
    ":".join(f"C(age > {k})" for k in range(40, 70)),
    "(" * 40_000 + "age" + ")" * 40_000,
    "I(" + "-" * 90_000 + "age)",
    "I(" + "age ^ " * 15_000 + "1)",
    "'" + "\\'" * 40_000,
    " " * 90_000 + "?",
    "I(age + " + "9" * 90_000 + ")",
    "age + " * 20_000 + "age",
]
ODD_VALUES = [
    *(None, True, "", MARK, "learned", [], {}, [[]], [1.0], {MARK: 1}, 0, -1, 1, 2, 3e8, 10**9),
    *(10**400, 1e-320, 1e-12, 1e12, 1e308, float("nan"), float("inf"), [0.5] * 3000),
]
ODD_NUMBERS = [np.nan, np.inf, -np.inf, -1, -3, 0, 0.5, 1, 2, 25, 250, 1e-300, 1e9, 1e300]


class TextWasCompiled(BaseException):
    pass


class OutOfTime(BaseException):
    pass


def watch(event, arguments):
    if event == "compile" and isinstance(source := arguments[0], str | bytes):
        if MARK in str(source):
            raise TextWasCompiled(source)
    elif event == "exec" and MARK in repr((arguments[0].co_names, arguments[0].co_consts)):
        raise TextWasCompiled(arguments[0])


def expression(rng, names, depth):
    def inner():
        return expression(rng, names, depth - 1)

    def argument():
        keys = [
            "df",
            "knots",
            "degree",
            "levels",
            "labels",
            "ref",
            "base",
            "out",
            "state",
            "_state",
        ]
        return f"{rng.choice(keys)}={inner()}" if rng.random() < 0.2 else inner()

    kind = rng.random()
    if depth <= 0 or kind < 0.25:
        texts = [f"'{MARK}a'", f'"{MARK}b"', r"'\x60'", r"'\\'", "'center'", "contr.sum"]
        numbers = [
            "0",
            "1",
            "2",
            "3",
            "50",
            "0.5",
            "1e300",
            "99999999999",
            "TRUE",
            "NA",
            "Inf",
            "None",
        ]
        return rng.choice(names if rng.random() < 0.6 else numbers + texts)
    if kind < 0.5:
        return rng.choice(["{} {} {}", "({} {} {})"]).format(
            inner(), rng.choice([*BINDING]), inner()
        )
    if kind < 0.55:
        return rng.choice("-+!~") + inner()
    name = rng.choice([*FUNCTIONS, "C", "factor", "c", "offset", "frailty", MARK])
    opening, closing = name if name in ("[]", "()", "{}") else (name + "(", ")")
    return (
        opening
        + ", ".join([inner(), *(argument() for _ in range(rng.choice([0, 0, 1, 2])))])
        + closing
    )


def mistyped(rng, text):
    at = rng.randrange(len(text))
    return text[:at] + rng.choice(["", *"()[]'\"`\\,=~.\0\n é"]) + text[at + rng.randrange(3) :]


def formula_cases(rng):
    veteran = bs.datasets.load("veteran")
    for terms in HOSTILE_TERMS:
        yield terms, True, lambda terms=terms: intake(f"Surv(time, status) ~ {terms}", veteran)
    columns = {"t": veteran["time"], "e": veteran["status"], "x": veteran["age"] / 7}
    columns |= {"k": veteran["trt"], "f": veteran["prior"] > 0, "n": 2**60 + veteran["trt"]}
    columns |= {"g": np.where(veteran["karno"] > 60, f"{MARK}a", f"{MARK}b")}
    data = {f"{MARK} {name}": np.asarray(values)[::3] for name, values in columns.items()}
    names = [f"`{name}`" for name in data]

    def run(formula):
        source = parse(formula, data).source
        assert parse(source, data).source == source
        found = intake(formula, data)
        if found.design.coefficients:  # each row's coding is its own
            alone = found.design.code({k: v[3:4] for k, v in found.columns.items()}, 1)
            scale = np.abs(found.rows.design).max()
            np.testing.assert_allclose(alone.design, found.rows.design[:, 3:4], atol=1e-9 * scale)

    while True:
        outcome = names[:2] if rng.random() < 0.8 else [expression(rng, names, 2) for _ in "te"]
        formula = f"Surv({', '.join(outcome)}) ~ {expression(rng, names[2:], rng.randint(1, 4))}"
        formula = mistyped(rng, formula) if rng.random() < 0.15 else formula
        yield formula, False, lambda formula=formula: run(formula)


def rewritten(fit, record):
    """As someone would who knows the format, and so mends the checksums."""
    tables = fit["constant_data"].to_dataset()
    if record.get("checksum") == "mend":
        parts = (tables.get(f"bnpsurv_{name}", np.zeros(0)) for name in ("outcome", "columns"))
        record["checksum"] = [zlib.crc32(np.asarray(part, "<f8").tobytes()) for part in parts]
    fit["constant_data"] = tables.assign_coords(bnpsurv_record_json=[json.dumps(record)])
    return fit


def damage_record(rng, record):
    holder, path = record, []
    key = rng.choice([*record, *["prior"] * 12])
    while isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.85:
        holder, path = holder[key], [*path, key]
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    if rng.random() < 0.15:
        del holder[key]
        return f"{[*path, key]} deleted"
    holder[key] = copy.deepcopy(rng.choice(ODD_VALUES))
    return f"{[*path, key]} = {holder[key]!r}"


def damage_numbers(rng, group):
    name = rng.choice([k for k, v in group.variables.items() if v.dtype == float and k != "time"])
    place, value = tuple(map(rng.randrange, group[name].shape)), rng.choice(ODD_NUMBERS)
    group.variables[name].values[place] = value
    return f"{name}{place} = {value}"


def fit_cases(rng):
    saved = {
        path: xr.load_datatree(path) for path in sorted(Path(__file__).parent.glob("*/*/*.nc"))
    }

    def fresh(path):
        fit = saved[path].copy(deep=True)
        return fit, json.loads(fit["constant_data"]["bnpsurv_record_json"].item())

    def run(fit):
        bs.describe_prior(fit)
        bs.survival(fit, [5, 17])

    for path in (path for path in saved if path.stem == "beta" and "format_1" not in str(path)):
        for terms in HOSTILE_TERMS:
            fit, record = fresh(path)
            names = [*record["names"], "karno", "diagtime", "prior"]
            terms = terms.replace("karno", "(age + 1)").replace("diagtime", "(age + 2)")
            record |= {
                "formula": f"Surv(time, status) ~ {terms.replace('prior', 'celltype')}",
                "names": names,
            }
            yield terms, True, lambda fit=fit, record=record: run(rewritten(fit, record))
    while True:
        path, kind = rng.choice(list(saved)), rng.random()
        fit, record = fresh(path)
        if kind < 0.6:
            change = damage_record(rng, record)
        elif kind < 0.7:
            names = [f"`{name}`" for name in record["names"]]
            change = record["formula"] = f"{record['formula']} + {expression(rng, names, 3)}"
        elif kind < 0.85:
            change, record["checksum"] = damage_numbers(rng, fit["constant_data"]), "mend"
        else:
            change = damage_numbers(rng, fit["posterior"])
        yield (
            f"{path.parent.name}/{path.name}: {change}",
            False,
            lambda f=fit, r=record: run(rewritten(f, r)),
        )


def warm_up():
    """Load the kernels, so that the caps apply to the cases alone."""
    saved = Path(__file__).parent / "saved_fits"
    for path in (*saved.glob("format_2/*.nc"), *saved.glob("format_7/smooth*.nc")):
        bs.survival(xr.load_datatree(path), [5, 17])


def out_of_time(*_):
    raise OutOfTime


def main(kind, count, seed):
    warnings.simplefilter("ignore")
    # Arrow's own allocator reserves a gigabyte of addresses, which the cap would count.
    pyarrow.set_memory_pool(pyarrow.system_memory_pool())
    bs.datasets.load("veteran")
    if kind == "fits":
        warm_up()
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + SPARE_MEMORY,) * 2)
    signal.signal(signal.SIGPROF, out_of_time)
    sys.addaudithook(watch)
    cases = (fit_cases if kind == "fits" else formula_cases)(random.Random(seed))
    tally, slowest = {"answered": 0, "refused": 0, "failed": 0}, (0.0, "")
    for _, (name, must_refuse, run) in zip(range(count), cases, strict=False):
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        # A compiled kernel does not see the signal.
        faulthandler.dump_traceback_later(10 * CPU_SECONDS, exit=True)
        if "--verbose" in sys.argv:
            print(name[:300], file=sys.stderr)
        started, problem = time.perf_counter(), ""
        try:
            run()
            problem = "It was accepted." * must_refuse
            tally["answered"] += 1
        except ValueError as error:
            tally["refused"] += 1
            slowest = max(slowest, (time.perf_counter() - started, name[:80]))
            raiser = traceback.extract_tb(error.__traceback__)[-1]
            is_ours = raiser.line.startswith("raise ") and "site-packages" not in raiser.filename
            problem = "" if is_ours else traceback.format_exc(-2)
        except (Exception, TextWasCompiled, OutOfTime):
            problem = traceback.format_exc(-2)
        signal.setitimer(signal.ITIMER_PROF, 0)
        if problem:
            tally["failed"] += 1
            print(f"FAILED {name[:300]!r}\n{problem[-600:]}", file=sys.stderr)
    print(json.dumps(tally | {"slowest refusal": slowest}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
