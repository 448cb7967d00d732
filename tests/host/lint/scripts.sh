#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: flake8 on all Python and shellcheck on all shell; mypy on the tools
set -euo pipefail
# A repository of its own lets git apply .gitignore to a copy that has none.
git init -q --bare files.git
files=$(git --git-dir="$PWD/files.git" -C "$T_TOP" --work-tree=. ls-files --others --exclude-standard)
cd "$T_TOP"

# scripts PATTERN: the files whose first line or name matches
scripts() {
	local file
	while read -r file; do
		if [ -f "$file" ] && { head -n 1 "$file" && echo "$file"; } | grep -aE "$1" >/dev/null; then
			echo "$file"
		fi
	done <<<"$files"
}

mapfile -t python < <(scripts '^#!.*python|\.py$')
mapfile -t shell < <(scripts '^#!.*sh$|\.sh$')
mapfile -t typed < <(printf '%s\n' "${python[@]}" | grep -E '^(buildlib/|tests/(run$|harness/|lib/|.*differential|host/lint/))')

flake8 "${python[@]}"
shellcheck --external-sources --source-path=SCRIPTDIR "${shell[@]}"
mypy --strict --scripts-are-modules --cache-dir="$T_BUILD/mypy" "${typed[@]}"
