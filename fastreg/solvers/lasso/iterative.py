def solve_iteratively(problem, alphas, wanted):
    raise NotImplementedError
