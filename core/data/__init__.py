"""From a formula and a frame to checked `SurvivalData` and its risk sets."""
