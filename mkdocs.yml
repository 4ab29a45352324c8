# The manual as a site. ./dev docs builds it, and fails on a broken link.
site_name: gpud
site_dir: build/site
use_directory_urls: false # So that the site can be read from a folder, without a server.

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/mkdocs_hooks.py]
exclude_docs: "*.py\n__pycache__"

theme:
  name: readthedocs
  highlightjs: false # It would be fetched from another site.
  navigation_depth: 3
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - toc:
      permalink: "#"
      # Headings get the anchors that GitHub gives them.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [client/python]
          options:
            allow_inspection: false # Only the source is read, so no build or framework is needed.
            docstring_style: null
            extensions: [docs/docstrings.py]
            filters: ["!^_"]
            line_length: 1000 # The browser wraps long signatures.
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_source: false

# These paths start at the top of the repository; docs/mkdocs_hooks.py says why.
nav:
  - Home: docs/index.md
  - docs/install.md
  - What is new: CHANGELOG.md
  - Guides:
      - docs/guides/data-loader.md
      - docs/guides/reconstruct-a-scan.md
      - docs/guides/numpy-code.md
      - docs/guides/from-addons.md
      - docs/guides/from-finufft.md
      - docs/guides/pytorch.md
      - docs/guides/share-a-gpu.md
      - docs/guides/sidecar.md
      - docs/guides/write-a-pack.md
      - docs/new-gpu.md
      - docs/troubleshooting.md
  - Reference:
      - Python:
          - docs/reference/python.md
          - docs/reference/functions.md
          - docs/reference/ndimage.md
          - docs/reference/mri.md
          - docs/reference/finufft.md
          - docs/reference/torch.md
          - docs/reference/tensorflow.md
      - Python signatures:
          - docs/reference/api/gpud.md
          - docs/reference/api/image.md
          - docs/reference/api/ndimage.md
          - docs/reference/api/mri.md
          - docs/reference/api/finufft.md
          - docs/reference/api/torch.md
          - docs/reference/api/tensorflow.md
          - docs/reference/api/kubeflow.md
      - Operators:
          - docs/reference/operators.md
          - docs/reference/operators/elementwise.md
          - docs/reference/operators/images.md
          - docs/reference/operators/volumes.md
          - docs/reference/operators/optical-flow.md
          - docs/reference/operators/text.md
          - docs/reference/operators/fourier.md
          - docs/reference/operators/mri.md
          - docs/reference/fused.md
      - C and the shell:
          - docs/reference/client.md
          - docs/reference/gpudctl.md
          - docs/reference/packs.md
      - Running the daemon:
          - docs/reference/daemon.md
          - docs/reference/systemd.md
          - docs/reference/kubeflow.md
          - docs/reference/monitoring.md
          - docs/reference/drivers.md
          - docs/reference/security.md
      - docs/performance.md
  - Contributing:
      - Making a change: CONTRIBUTING.md
      - docs/contributing/architecture.md
      - docs/contributing/building.md
      - docs/contributing/new-operator.md
      - docs/contributing/gpu.md
      - docs/contributing/kernels.md
      - docs/contributing/simgpu.md
