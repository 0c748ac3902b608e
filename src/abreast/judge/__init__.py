"""Uses a judge model to produce verdicts, grades, lists of differences and merged answers."""
