site_name: jaxem
site_description: Cryo-EM in JAX
strict: true
# Pages then open from the disk, without a server.
use_directory_urls: false

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 2

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_"]
            heading_level: 2
            show_if_no_docstring: true
            separate_signature: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false

nav:
  - First steps: index.md
  - Methods:
      - Ab initio reconstruction: abinitio.md
      - States and junk: states.md
      - The verdict: verdict.md
      - Ensembles: ensemble.md
      - 2D classification: classification.md
      - Template matching: matching.md
  - Using it:
      - Commands: commands.md
      - Python and notebooks: python.md
      - Files: files.md
      - Matches for cisTEM and Leopard-EM: match-tables.md
      - Conventions: conventions.md
      - Clusters: clusters.md
      - Benchmarks: benchmarks.md
  - Building on it:
      - Array functions and steps: library.md
      - Architecture: architecture.md
      - From the papers to the code: papers.md
  - Reference:
      - jaxem.abinitio: api/abinitio.md
      - jaxem.classify: api/classify.md
      - jaxem.match: api/match.md
      - jaxem.ensemble: api/ensemble.md
      - jaxem.simulate: api/simulate.md
      - jaxem.io: api/io.md
      - jaxem.report: api/report.md
      - jaxem.maps: api/maps.md
      - jaxem.parallel: api/parallel.md
      - jaxem.imaging: api/imaging.md
      - jaxem.geometry: api/geometry.md
      - jaxem.display: api/display.md
