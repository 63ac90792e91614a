defaults:
  - parts/command
  - _self_

hydra:
  help:
    header: |
      e2cam rebuild: print a packed table again, with no model.
      Example: e2cam rebuild pack=table.zip
