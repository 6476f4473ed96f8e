# `make packages` builds for this machine alone, and `make release` for all.
version: 2
project_name: sbx-run

before:
  hooks:
    - go run ./packaging/manual bin/manual

env:
  - CGO_ENABLED=0

builds:
  - &linux
    id: linux-amd64
    targets: [linux_amd64]
    skip: '{{ and (isEnvSet "THIS_MACHINE_ONLY") (ne .Runtime.Goarch "amd64") }}'
    binary: sbx
    # A snapshot has the flags of `make build`, and so shares its cache.
    flags: ["{{ if not .IsSnapshot }}-trimpath{{ end }}"]
    tags: [urfave_cli_no_docs]
    ldflags: ["-s -w -X github.com/sbx-run/sbx/internal/cli.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    hooks:
      post: cp "{{ .Path }}" dist/sbx-linux-{{ .Arch }}
  - <<: *linux
    id: linux-arm64
    targets: [linux_arm64]
    skip: '{{ and (isEnvSet "THIS_MACHINE_ONLY") (ne .Runtime.Goarch "arm64") }}'
  - <<: *linux
    id: desktop
    targets: [darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
    skip: '{{ isEnvSet "THIS_MACHINE_ONLY" }}'
    hooks: {}

archives:
  - id: linux
    ids: [linux-amd64, linux-arm64]
    files:
      - README.md
      - docs/*.md
      - &manual { src: bin/manual, dst: share }
      - { src: packaging/apparmor, dst: apparmor }
  - id: desktop
    ids: [desktop]
    format_overrides:
      - { goos: windows, formats: [zip] }
    files:
      - README.md
      - docs/*.md
      - *manual
      # What the container engines run inside their containers.
      - { src: "dist/sbx-linux-{{ .Arch }}", strip_parent: true }

nfpms:
  - ids: [linux-amd64, linux-arm64]
    formats: [deb, rpm]
    description: Runs a command that nobody has vetted so that it can do its job and nothing else.
    maintainer: The sbx authors
    section: utils
    dependencies: [bubblewrap]
    # Docker's program is called sbx too.
    conflicts: [docker-sbx]
    contents:
      - { src: bin/manual/man/man1/sbx.1.gz, dst: /usr/share/man/man1/sbx.1.gz }
      - { src: bin/manual/bash-completion/completions/sbx, dst: /usr/share/bash-completion/completions/sbx }
      - { src: bin/manual/fish/vendor_completions.d/sbx.fish, dst: /usr/share/fish/vendor_completions.d/sbx.fish }
      - { src: bin/manual/zsh/site-functions/_sbx, dst: /usr/share/zsh/vendor-completions/_sbx, packager: deb }
      - { src: bin/manual/zsh/site-functions/_sbx, dst: /usr/share/zsh/site-functions/_sbx, packager: rpm }
      - { src: README.md, dst: /usr/share/doc/sbx-run/README.md }
      - { src: docs/*.md, dst: /usr/share/doc/sbx-run/docs/ }
      - { src: packaging/apparmor/sbx-run-bwrap, dst: /usr/share/sbx-run/apparmor/sbx-run-bwrap, packager: deb }
    overrides:
      deb:
        scripts:
          postinstall: packaging/postinstall.sh
          postremove: packaging/postremove.sh

checksum:
  name_template: checksums.txt

changelog:
  disable: true

# The project has no public home to publish to.
release:
  disable: true
