# For rattler-build. `make conda` builds the release tree and sets the two variables.
# This packs the static binary and compiles nothing, so the package depends on no other.
package:
  name: trainbox
  version: ${{ env.get("TRAINBOX_VERSION") }}

source:
  path: ${{ env.get("TRAINBOX_TREE") }}
  use_gitignore: false

build:
  number: 0
  script: cp -r bin share "$PREFIX"
  dynamic_linking:
    binary_relocation: false

tests:
  - script: trainbox --version | grep -Fx "trainbox $PKG_VERSION"
  - package_contents:
      bin: [trainbox]
      files: [share/man/man1/trainbox.1, share/doc/trainbox/NOTICE, share/trainbox/relink]

about:
  summary: A small launcher for machine-learning jobs on Linux
  license: >-
    MIT AND LGPL-2.1-or-later AND LGPL-2.1-only AND LGPL-3.0-or-later AND BSD-3-Clause AND Zlib AND bzip2-1.0.6
    AND GPL-3.0-or-later WITH GCC-exception-3.1
  license_file: share/doc/trainbox/
