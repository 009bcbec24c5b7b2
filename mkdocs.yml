site_name: Wardian
site_dir: build/site
# The site also opens from a folder, with no server.
use_directory_urls: false
strict: true
hooks: [.ci/home_page.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Running:
      - Scenarios: scenarios.md
      - Places and dates: places.md
      - Datasets: datasets.md
      - Analysis: analysis.md
      - Sweeps: sweeps.md
      - Studies: studies.md
      - Conservation: conservation.md
  - Solvers:
      - Network: network.md
      - SBML models: sbml.md
      - Surface: surface.md
      - Flora: flora.md
      - Pool: pool.md
      - Coupling: coupling.md
      - Vessel: vessel.md
      - Reactors: reactors.md
      - Mechanisms: mechanisms.md
      - Rate forms: rates.md
  - Programming:
      - Game loops: game-loop.md
      - Saved games: saved-games.md
      - Writing a solver: plugins.md
      - Architecture: architecture.md
  - Reference:
      - Config reference: reference.md
      - Python API: api.md
      - Performance: performance.md
