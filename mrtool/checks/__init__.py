"""The rules that rows must pass, for `convert` and `inspect` alike, and what each trainer needs."""
