"""Reinforcement learning: a deep Q-network (Mnih et al., 2015) balances Gymnasium's CartPole.

Look for: learning is unsteady, so the policy is tried at intervals and the best network is kept.
Its score then comes from 100 fresh episodes, which had no part in choosing it.
"""

import copy

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
from _common import parse_options, save_figure

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F

options = parse_options(__doc__)
STEPS = 2048 if options.quick else 150_000
DISCOUNT = 0.99
rng = np.random.default_rng(options.seed)
training_seed, choosing_seed, testing_seed = rng.integers(2**31, size=3).tolist()

# The network estimates the discounted reward that each of the two actions leads to.
network = nn.MLP([4, 128, 128, 2], init=None)
target_network = copy.deepcopy(network)
optimizer = optim.Adam(network.parameters(), lr=0.001)


@ag.no_grad()
def best_action(state):
    return network(state).numpy().argmax(axis=-1)


def play(episodes, seed):
    """The returns of episodes played side by side, without exploring."""
    games = gym.make_vec("CartPole-v1", episodes)
    states, _ = games.reset(seed=seed)
    returns, playing = np.zeros(episodes), np.ones(episodes, bool)
    while playing.any():
        states, rewards, fallen, out_of_time, _ = games.step(best_action(states))
        returns += rewards * playing
        playing &= ~(fallen | out_of_time)
    return returns


def learn(batch):
    with ag.no_grad():
        future = target_network(batch["next_state"]).max(axis=1)
    # A fall ends the rewards. Running out of time does not: the pole could have stayed up.
    target = batch["reward"] + DISCOUNT * future * ~batch["fallen"]
    estimate = network(batch["state"])[np.arange(len(batch)), batch["action"]]
    optimizer.zero_grad()
    F.huber_loss(estimate, target).backward()
    optimizer.step()


fields = {"state": "4f4", "action": int, "reward": "f4", "next_state": "4f4", "fallen": bool}
memory = np.zeros(STEPS, list(fields.items()))
game = gym.make("CartPole-v1")
state, _ = game.reset(seed=training_seed)
episode_ends, trials, best = [0], {}, None
for step in range(1, STEPS + 1):
    exploring = rng.random() < max(0.05, 1 - step / 8000)
    action = rng.integers(2) if exploring else best_action(state)
    next_state, reward, fallen, out_of_time, _ = game.step(action)
    memory[step - 1] = state, action, reward, next_state, fallen
    state = next_state
    if fallen or out_of_time:
        episode_ends.append(step)
        state, _ = game.reset()
    if step > 1000 and step % 256 == 0:
        # The targets stand still for a round, or the network would chase its own estimates.
        target_network.load_state_dict(network.state_dict())
        for _ in range(128):
            learn(memory[rng.integers(step, size=64)])
    if step % 1024 == 0:
        trials[step] = play(50, choosing_seed).mean()
        if trials[step] == max(trials.values()):
            best = network.state_dict()
        if trials[step] == 500:
            break

network.load_state_dict(best)
returns = play(100, testing_seed)
print(f"Trained for {step} steps. The best trial averaged {max(trials.values()):.1f}.")
print(f"100 fresh episodes: mean {returns.mean():.1f}, worst {returns.min():.0f}   reference 475")

figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
# Each step earns 1, so an episode's return is its length.
ax.plot(episode_ends[1:], np.diff(episode_ends), ".", color="0.7", label="training episode")
ax.plot(list(trials), list(trials.values()), "o-", label="trial: mean of 50 episodes")
ax.plot(step, returns.mean(), "*", markersize=15, label="test: mean of 100 fresh episodes")
ax.axhline(475, color="black", linestyle=":", label="solved")
ax.set(xlabel="step", ylabel="return")
figure.legend(loc="outside upper center", ncols=2)
save_figure(figure, options, "dqn")
