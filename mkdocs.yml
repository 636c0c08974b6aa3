site_name: consistent_preproc
theme: readthedocs
hooks: [scripts/mkdocs_hooks.py]
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - install.md
  - concepts.md
  - Guides: [guides/classifier.md, guides/edge-runtimes.md, guides/yolo-int8.md, guides/transformers.md, guides/two-stage.md]
  - Preprocessing: [frameworks.md, pipeline.md, video.md, training.md]
  - Checks: [verdicts.md, bundle.md, search.md, parity.md, two-stages.md, diagnose.md, troubleshooting.md]
  - Deployment: [predictor.md, runtimes.md, onnx.md, c-kit.md, cuda.md, jetson.md]
  - Reference: [commands.md, api.md, spec.md, bundle-format.md, arithmetic.md, performance.md, testing.md, architecture.md, changelog.md]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            separate_signature: true
            show_signature_annotations: true
            merge_init_into_class: true
            filters:
              - "!^_"
              - "^__call__$"
              # Members that only the package itself calls.
              - "!^(run_frame|frame_of|with_targets|of_frame|windows|columns|geometry_of|as_frame|rows|of_boxes|geometry_only|with_geometry|for_pillow|tensor_fill|floats)$"
