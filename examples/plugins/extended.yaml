format: 1
study: extended
question: Does a Chebyshev geometry find the nearest key better than a rescaling does?
plugins: [chebyshev.py, diagonal.py, nearest_key.py, wine.py]

seeds: {search: [100, 101], final: [0, 1, 2, 3, 4, 5]}
search: {trials: 2}

regimes:
  pointing: {task: nearest_key, width: 4, steps: 100}
  wine: {task: prototype, data: wine, latent_dim: 4, steps: 100}

methods:
  geometry: {kind: geoaft, family: chebyshev, dim: 4, tied: true, grid: {lr: [0.03, 0.1]}}
  rescaling: {kind: diagonal, grid: {lr: [0.03, 0.1]}}

map: {method: geometry, comparators: [rescaling], margin: 0.02}

gates:
  points-better:
    {kind: superiority, regime: pointing, method: geometry, comparators: [rescaling], margin: 0.02}
