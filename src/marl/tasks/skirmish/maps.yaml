# Distances are in arena units; power (damage or healing) and speed are per step.
# A team starts in ranks, and rank 0 is the front.
units:
  marine: {health: 45, power: 4.5, range: 6, speed: 1.0, rank: 0}
  marauder: {health: 100, power: 7, range: 6, speed: 1.0, rank: 0}
  medic: {health: 80, power: 4, range: 6, speed: 1.0, rank: 1, heals: true}
  stalker: {health: 80, power: 8, range: 6, speed: 1.0, rank: 0}
  zealot: {health: 100, power: 10, range: 1, speed: 1.25, rank: 0}

maps:
  3m:
    team: {marine: 3}
    enemy: {marine: 3}
    time_limit: 60
  8m:
    team: {marine: 8}
    enemy: {marine: 8}
    time_limit: 80
  2s3z:
    team: {stalker: 2, zealot: 3}
    enemy: {stalker: 2, zealot: 3}
    time_limit: 80
  5m_vs_6m:
    team: {marine: 5}
    enemy: {marine: 6}
    time_limit: 70
  MMM:
    team: {marine: 7, marauder: 2, medic: 1}
    enemy: {marine: 7, marauder: 2, medic: 1}
    time_limit: 120
