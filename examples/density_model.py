"""For a researcher: a density model of a survey, and exact queries on it.

The survey is simulated, and a tenth of its answers are blank.
"""

import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_score

import spmn_planning as sp

rng, people = np.random.default_rng(0), 4_000
is_urban = rng.random(people) < 0.6
has_car = rng.random(people) < np.where(is_urban, 0.3, 0.9)
survey = pd.DataFrame(
    {
        "home": np.where(is_urban, "city", "country"),
        "car": has_car,
        "travel": np.where(has_car, "drive", rng.choice(["bus", "bike"], people)),
        "minutes": rng.gamma(8, np.where(is_urban, 2.5, 5)).round(1),
    }
)
blanked = survey.mask(rng.random(survey.shape) < 0.1)
train, test = blanked[:3000], blanked[3000:]

learner = sp.AnytimeSPN(max_nodes=2_000, random_state=0).fit(train)
model = learner.model_
print(learner.to_frame()[["log_likelihood", "nodes", "seconds"]].head())
published = sp.AnytimeSPN(method="paper", random_state=0).fit(train)
print(f"Test log-likelihood {learner.score(test):.3f}; as published {published.score(test):.3f}")

print(model.probability({"car": True}, given={"home": "country"}))
print(model.distribution("travel", given={"minutes": 45}))
print(model.expectation("minutes", given={"travel": "bike"}))
print(model.sample(3, given={"home": "city"}, seed=0))
print(model.most_probable({"travel": "bus"}).rows)
filled = model.impute(test)

classifier = sp.SPNClassifier(max_iterations=8, random_state=0)
print(cross_val_score(classifier, blanked.drop(columns="home"), survey.home, cv=2))
