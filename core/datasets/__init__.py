"""Small published survival studies."""

from importlib.resources import files

import pandas as pd

__all__ = ["describe", "load"]

_DESCRIPTIONS = {
    "bladder": """Recurrences of bladder cancer; start-stop rows, with up to four events a patient.
Wei, Lin and Weissfeld (1989), from `bladder2` in the R package survival.
  id            patient
  rx            1 placebo, 2 thiotepa
  number, size  how many tumours there were at first, and the largest one's size in cm
  start, stop   months that the row covers
  event         1 if the cancer recurred at stop
  enum          which recurrence the row waits for""",
    "colon": """Deaths in a trial of adjuvant therapy for colon cancer.
Moertel et al. (1995), from the R package survival.
  id            patient
  rx            Obs (observation), Lev (levamisole) or Lev+5FU (with fluorouracil)
  sex, age      1 male, 0 female; years
  obstruct      1 if the tumour obstructed the colon
  nodes, node4  positive lymph nodes, with some missing; 1 if there were more than four
  differ        1 well, 2 moderately or 3 poorly differentiated, with some missing
  extent        local spread, from 1 (submucosa) to 4 (contiguous structures)
  time          days to death or censoring
  status        1 dead, 0 censored""",
    "cosmesis": """Breast retraction after treatment for early breast cancer; interval-censored.
Finkelstein and Wolfe (1985), from `bcdeter` in the R package KMsurv.
  lower, upper  months between which retraction appeared; no upper: not seen by the last visit
  treat         1 radiotherapy, 2 radiotherapy and chemotherapy""",
    "diabetic": """The Diabetic Retinopathy Study, in which one eye of each patient was treated.
Huster, Brookmeyer and Self (1989), from the R package survival.
  id            patient
  laser         xenon or argon
  age           years at the diagnosis of diabetes
  eye           left or right
  trt           1 if the eye had laser treatment
  risk          risk group, from 6 to 12
  time          months of follow-up
  status        1 loss of vision, 0 censored""",
    "gbsg": """Node-positive breast cancer, from the German Breast Cancer Study Group.
Schumacher et al. (1994), from the R package survival.
  pid           patient
  age           years
  meno          1 after the menopause
  size, grade   of the tumour; the size is in mm
  nodes         positive lymph nodes
  pgr, er       progesterone and oestrogen receptors
  hormon        1 with hormone therapy
  rfstime       days to recurrence, death or censoring
  status        1 recurrence or death, 0 censored""",
    "heart": """Survival on the Stanford heart transplant waiting list; start-stop rows.
Crowley and Hu (1977), from the R package survival.
  start, stop   days since acceptance that the row covers
  event         1 if the patient died at stop
  age           age at acceptance, less 48 years
  year          years from the start of the programme to acceptance
  surgery       1 after earlier bypass surgery
  transplant    1 once the patient has a new heart
  id            patient""",
    "kidney": """Catheter infections in dialysis patients; two rows a patient.
McGilchrist and Aisbett (1991), from the R package survival.
  id            patient
  time          days from insertion to infection or removal
  status        1 infection, 0 removed for another reason
  age           years
  sex           1 male, 2 female
  disease       GN, AN, PKD or Other
  frail         the frailty that the paper estimated""",
    "leukemia": """Remission in acute leukaemia, 6-mercaptopurine against placebo.
Freireich et al. (1963), from `drug6mp` in the R package KMsurv.
  pair          matched pair
  arm           6-MP or placebo
  weeks         length of remission
  relapse       1 relapse, 0 censored""",
    "melanoma": """Survival after surgery for malignant melanoma; competing risks.
Drzewiecki's data, in Andersen, Borgan, Gill and Keiding (1993), from the R package timereg.
  no            patient
  status        1 died of melanoma, 2 alive, 3 died of another cause
  days          time since the operation
  ulc           1 if the tumour was ulcerated
  thick         tumour thickness in hundredths of a millimetre
  sex           0 female, 1 male""",
    "myeloid": """Transplant and death in acute myeloid leukaemia; simulated to resemble a trial.
Le-Rademacher et al. (2018), from the R package survival, with a row for each stay in a state.
  id            patient
  trt           arm A or B
  tstart, tstop days that the row covers
  state         entry, or transplanted after a stem cell transplant
  next_state    the state from tstop on, which may be dead; the same if follow-up ended""",
    "pbc": """Primary biliary cirrhosis at the Mayo Clinic; ids over 312 were outside the trial.
Therneau and Grambsch (2000), from the R package survival.
  id            patient
  time          days to death, transplant or censoring
  status        0 censored, 1 transplant, 2 dead
  trt           1 D-penicillamine, 2 placebo; missing outside the trial
  age           years
  edema         0 none, 0.5 untreated or treated with success, 1 despite diuretics
  bili          serum bilirubin in mg/dl
  albumin       serum albumin in g/dl
  protime       prothrombin time in seconds""",
    "veteran": """The Veterans' Administration lung cancer trial.
Kalbfleisch and Prentice (1980), from the R package survival.
  trt           1 standard, 2 test chemotherapy
  celltype      squamous, smallcell, adeno or large
  time          days of survival
  status        1 dead, 0 censored
  karno         Karnofsky performance score; 100 is fully well
  diagtime      months from diagnosis to randomisation
  age           years
  prior         10 after earlier therapy, else 0""",
}


def describe(name: str) -> str:
    """Return the source of a study and the meaning of its columns."""
    if name not in _DESCRIPTIONS:
        raise ValueError(f"There is no data set {name!r}. Choose from {sorted(_DESCRIPTIONS)}.")
    return _DESCRIPTIONS[name]


def load(name: str) -> pd.DataFrame:
    """Load a study by its name.

    The names are "bladder", "colon", "cosmesis", "diabetic", "gbsg", "heart", "kidney",
    "leukemia", "melanoma", "myeloid", "pbc" and "veteran". The citation and the columns are in
    `describe(name)` and in the frame's `attrs`.
    """
    description = describe(name)
    with files(__name__).joinpath(f"{name}.csv").open("rb") as source:
        frame = pd.read_csv(source)
    frame.attrs["description"] = description
    return frame
