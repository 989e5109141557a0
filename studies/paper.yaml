# The RDQ paper's study: 900 levels of Crossroad and 200 of FrozenLake.
domains:
  crossroad:
    novelties: [baseline, super-slow, super-fast, random-speeds, opposite, all-left, all-right, shifted, reversed]
  frozenlake:
    novelties: [shuffled-holes, flipped]
agents:
  rdq: {levels: 100}
  rdq-paper:
  dqn:
  ppo:
levels: 20
seeds: [100]
