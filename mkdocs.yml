# `make site`. The hooks supply the pages and the navigation; docs_dir holds only the style sheet.
site_name: primref
docs_dir: scripts/website/static
hooks: [scripts/website/hooks.py]
use_directory_urls: false
strict: true
validation:
  links: {not_found: warn, anchors: warn, absolute_links: warn, unrecognized_links: warn}
  nav: {omitted_files: warn}

theme:
  name: material
  font: false # The site loads nothing from another host.
  features: [content.code.copy, navigation.indexes, navigation.prune, navigation.tabs, navigation.top]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}
extra: {generator: false}
extra_css: [site.css]

plugins:
  - search:
      # A dot parts words too, so that "gelu" finds nn.functional.gelu.
      separator: '[\s\-,:;!=\[\]()"`/]+|\.(?!\d)'
      # No stop words and no stemming: `where`, `to` and `any` are ops.
      pipeline: []

markdown_extensions:
  - attr_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that GitHub gives, which the pages' links are written for.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
