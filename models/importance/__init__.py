"""Importance sampling: put each person's draws where their choices say that their tastes are, and weigh them for it.

Draws from the population mostly miss a person's own tastes, once there are many coefficients or many choices. Here a
draw is S normal scores z, which are standard normal in the population. Uniform noise is their normal probability.

    L = E[P(choices | z)] ~ sum_r P(choices | z_r) ratio_r        z_r from a proposal q, ratio_r = phi(z_r) / (R q(z_r))

That holds for any proposal, and is precise where the proposal is close to the person's posterior. `xp` is torch for a
fit, and NumPy for a history.
"""
