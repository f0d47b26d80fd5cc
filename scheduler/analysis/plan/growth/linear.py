"""Linear and integer programs, solved by HiGHS. No clock limits it, so a plan is the same each time."""

from typing import Any, NamedTuple

import highspy
import numpy as np

from scheduler.cache.columns import Reals, Vector

# The programs are many and small, so the solver's costlier methods only slow them down.
_UNUSED_METHODS = """mip_allow_cut_separation_at_nodes mip_allow_restart mip_detect_symmetry
    mip_heuristic_run_feasibility_jump mip_heuristic_run_rens mip_heuristic_run_rins
    mip_heuristic_run_root_reduced_cost output_flag"""
_OPTIONS: dict[str, Any] = dict.fromkeys(_UNUSED_METHODS.split(), False) | {
    "threads": 1,
    "presolve": "off",
    "mip_max_nodes": 100,
    "mip_pscost_minreliable": 0,
}


class Rows(NamedTuple):
    """A sparse matrix, whose product with the answer must be `at_least` something in each row."""

    rows: Vector
    columns: Vector
    values: Reals
    at_least: Reals

    @classmethod
    def dense(cls, matrix: Reals, at_least: Reals) -> "Rows":
        rows, columns = matrix.nonzero()
        return cls(rows, columns, matrix[rows, columns], at_least)


class Optimum(NamedTuple):
    amounts: Reals
    duals: Reals
    """What one more unit of each row would cost."""
    bound: float
    """No answer costs less."""


def minimise(
    costs: Reals, rows: Rows, *, at_most: Reals | None = None, whole: bool = False
) -> Optimum | None:
    """Over amounts that are not negative. None if no answer was found."""
    order, model = np.argsort(rows.columns, kind="stable"), highspy.HighsLp()
    model.num_col_, model.num_row_ = len(costs), len(rows.at_least)
    model.col_cost_, model.col_lower_ = costs, np.zeros(len(costs))
    model.col_upper_ = np.full(len(costs), np.inf) if at_most is None else at_most
    model.row_lower_, model.row_upper_ = rows.at_least, np.full(len(rows.at_least), np.inf)
    matrix: Any = model.a_matrix_
    matrix.start_ = np.searchsorted(rows.columns[order], np.arange(len(costs) + 1))
    matrix.index_, matrix.value_ = rows.rows[order], rows.values[order]
    if whole:
        model.integrality_ = [highspy.HighsVarType.kInteger] * len(costs)
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    for name, value in _OPTIONS.items():
        solver.setOptionValue(name, value)
    solver.passModel(model)
    solver.run()
    solution, info = solver.getSolution(), solver.getInfo()
    if info.primal_solution_status != highspy.kSolutionStatusFeasible:
        return None
    if whole:
        return Optimum(np.rint(solution.col_value), np.zeros(0), info.mip_dual_bound)
    return Optimum(
        np.array(solution.col_value), np.maximum(solution.row_dual, 0), info.objective_function_value
    )
