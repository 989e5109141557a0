# Ablations of rdq: each variant changes one setting, mostly to the value in the RDQ paper.
domains: [crossroad, frozenlake]
seeds: [100, 101, 102]
levels: 2
episodes: 0
agents:
  rdq:
  no-masked-targets: {agent: rdq, learner.masked_targets: false}
  no-directed-exploration: {agent: rdq, exploration.directed: false}
  no-surprise: {agent: rdq, detection.surprise: false}
  no-rehearsal: {agent: rdq, detection.rehearsal: 0}
  no-hurry: {agent: rdq, detection.hurry: false}
  no-keeping: {agent: rdq, shield.keep: false}
  no-testing: {agent: rdq, shield.test: false}
  no-best-allowed: {agent: rdq, shield.best_allowed: false}
  no-motion: {agent: rdq, shield.motion: false}
  no-wide-field: {agent: rdq, shield.field: 1.5}
  no-negatives: {agent: rdq, induction.negatives: false}
  no-first-failure: {agent: rdq, induction.repeats: 10}
  no-generalising: {agent: rdq, induction.generalise: false}
  with-double: {agent: rdq, learner.double: true}
