"""Work on several runs: sweeps, comparisons, ensembles and the table of runs."""
