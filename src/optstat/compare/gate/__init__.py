"""Hold comparisons and Runs against limits, and account for every row that a limit covers.

`rules` and `config` read the limits. `gating` applies them: `coverage` finds the rows under a rule,
`changes` and `budgets` check those rows, and `ledger` collects what they find into the `Gate` of `outcome`.
"""
