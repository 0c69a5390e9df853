"""From a CSV with text columns to a reported model: factors, forced covariates and an honest error.

The table is a simulated blood pressure study. Only age, sex, bmi, smoking and clinic affect the response.
"""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fastreg as fr


def simulated_csv(n=400):
    rng = np.random.default_rng(0)
    study = pd.DataFrame(
        {
            "age": rng.integers(30, 80, n),
            "sex": rng.choice(["female", "male"], n),
            "bmi": rng.normal(27, 4, n).round(1),
            "smoking": rng.choice(["never", "former", "current"], n),
            "clinic": rng.choice(["north", "south", "east", "west"], n),
            "diet": rng.choice(["mixed", "vegetarian", "vegan"], n),
        }
        | {f"marker{j}": rng.normal(size=n).round(2) for j in range(1, 25)}
    )
    pressure = 80 + 0.4 * study["age"] + 2 * (study["sex"] == "male") + 0.9 * study["bmi"]
    pressure += 7 * (study["smoking"] == "current") - 5 * (study["clinic"] == "west")
    return io.StringIO(study.assign(pressure=(pressure + rng.normal(0, 8, n)).round()).to_csv(index=False))


study = pd.read_csv(simulated_csv())
X, y = study.drop(columns="pressure"), study["pressure"]

# Age and sex stay in every model, unshrunk.
settings = {"standardize": True, "include": ["age", "sex"]}
tuned = fr.tune(fr.Lasso(**settings), X, y)
print(tuned.model.to_frame().query("coef != 0").round(2), end="\n\n")

# The least error on the tuning curve flatters the model. Nested cross-validation doesn't.
models = {
    "least squares": fr.LinearRegression(),
    "lasso": fr.LassoCV(cv=10, **settings),
    "forward search": fr.BestSubsetCV(method="forward", include=["age", "sex"]),
}
errors = fr.assess(models, X, y)
print(errors.to_frame().round(2), end="\n\n")

selected = fr.stability(models["lasso"], X, y)
print("Selected in 90% of half samples:", selected.stable(0.9))

figure, axes = plt.subplots(1, 3, figsize=(14, 4.5), layout="constrained")
tuned.plot(axes[0]).set_title("Tuning")
errors.plot(axes[1]).set_title("Nested cross-validation")
selected.plot(axes[2], threshold=0.9).set_title("Stability")
figure.savefig("mixed_table.png", dpi=80)
