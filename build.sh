#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
set -euo pipefail

usage() {
	cat <<'EOF'
usage: [BASE=RELEASE] [TOPIC=NAME] [KERNEL=6.1|6.12|newest] [GUEST_CPUS=1]
       ./build.sh [--unpatched | --asan | --tsan] [COMMAND]

  build [TARGET...]  build in place, in build/ (the default)
  demo [rxe|siw]     show a server that stays up through a firmware fault, on the
                     real mlx5 driver under QEMU; or on a software device
  test               run the linters, and every test once
  test NAME...       run those tests on every kind of build (see test --list)
  test-matrix [NAME...]
                     the same on every base and kernel; it takes hours
  bench [PART...]    measure it beside the unpatched release, in the guest
  guest [--connectx] COMMAND...
                     run a command against the build in the QEMU guest
  deb [12|13]        build Debian packages, in build/packages/
  rpm                build a source RPM there, and rebuild it as a check
  test-deb [12|13]   upgrade a clean Debian to those packages, run it, go back
  conda              build a conda package, in build/packages/conda/
  test-conda         put that under conda-forge's UCX, run it, go back
  on debian13        run demo and test in a bare Debian 13 chroot
  on i386 [NAME...]  run the guest's C tests as a 32-bit build
  on arm64           cross-compile with -Werror
  test-release       run the last release's programs with ours, and beside them
  test-toolchains    compile with GCC 8 and with glibc 2.17, from conda-forge
  each-patch         compile the series at every patch

  --unpatched        use upstream's release alone, in build/unpatched/
  --asan             use AddressSanitizer and asserts, in build/asan/
  --tsan             use ThreadSanitizer, in build/tsan/

TOPIC stops the series after a topic of buildlib/topics, in build/topic-NAME/.
RDMA_CORE_SOURCE names a tarball, checkout or git URL to use instead of
Debian's archive and upstream's. With neither that nor BASE, an older base is
used if the default one cannot be had. EXTRA_CMAKE_FLAGS goes to cmake.
EOF
}

top=$(cd "$(dirname "$0")" && pwd)
default_base=$(cat "$top/buildlib/bases/default")
export BASE=${BASE:-} TOPIC=${TOPIC:-}
export LIFECYCLE_CACHE=${LIFECYCLE_CACHE:-$top/build/cache}

choose_base() {
	[ -n "$BASE" ] || BASE=$("$top/buildlib/series" choose)
}

# prepare GROUP...: get those packages, and with them a base
prepare() {
	"$top/buildlib/install-packages" lean "$@"
	choose_base
}

# folder [VARIANT]
folder() {
	local dir=$top/build
	[ "${BASE:-$default_base}" = "$default_base" ] || dir+=/$BASE
	echo "$dir${TOPIC:+/topic-$TOPIC}${1:+/$1}"
}

# build VARIANT [TARGET...]
build() {
	local dir tree checkout=(--topic "$TOPIC") flags=(-DIN_PLACE=1) extra
	local lean=(-DNO_PYVERBS=1 -DNO_MAN_PAGES=1)

	dir=$(folder "$1")
	tree=$(folder)/src
	case $1 in
	asan) flags+=(-DSANITIZE=1 "${lean[@]}") ;;
	tsan) flags+=(-DSANITIZE=thread "${lean[@]}") ;;
	demo) flags+=("${lean[@]}") ;;
	static)
		# Upstream's own code draws warnings at Release's -O3.
		flags=(-DENABLE_STATIC=1 -DENABLE_WERROR=1 -DCMAKE_BUILD_TYPE=Release
			"-DCMAKE_C_FLAGS_RELEASE=-O2 -DNDEBUG" "${lean[@]}")
		;;
	unpatched)
		flags+=(-DUNPATCHED=1 -DNO_MAN_PAGES=1)
		checkout=(--unpatched)
		tree=$dir/src
		;;
	esac
	shift
	read -ra extra <<<"${EXTRA_CMAKE_FLAGS:-}"
	flags+=(-DBASE="$BASE" -DTOPIC="$TOPIC" -DSERIES_TREE="$tree" "${extra[@]}")

	"$top/buildlib/series" checkout --tree "$tree" "${checkout[@]}"
	if [ "$(cat "$dir/cmake-flags" 2>/dev/null)" != "${flags[*]}" ]; then
		echo "Configuring $dir"
		cmake -S "$top" -B "$dir" -GNinja --log-level=WARNING "${flags[@]}"
		echo "${flags[*]}" >"$dir/cmake-flags"
	fi
	echo "Building $dir"
	cmake --build "$dir" -- "$@"
}

build_for_tests() {
	local needs need
	needs=$("$top/tests/run" --build "$(folder "$variant")" --needs "$@")
	# Each line is a variant, where "this" is the one under test, and a target.
	while read -r need target; do
		[ "$need" != this ] || need=$variant
		[ -z "$target" ] || build "$need" "$target" </dev/null
	done <<<"$needs"
}

# test_matrix [NAME...]
test_matrix() {
	local pin base kernel failed=()

	# cell KERNEL ARGUMENT...
	cell() {
		local name="BASE=$base KERNEL=$1 ./build.sh ${*:2}"
		echo "=== $name"
		BASE=$base KERNEL=$1 "$top/build.sh" "${@:2}" || failed+=("$name")
	}

	for pin in "$top"/buildlib/bases/*/source; do
		base=$(basename "$(dirname "$pin")")
		[ $# -gt 0 ] || cell "" test host
		for kernel in 6.1 6.12 newest; do
			cell $kernel test "${@:-guest}"
			[ $# -eq 0 ] || continue
			cell $kernel test --on connectx guest
			cell $kernel test --on connectx-ib guest/verbs guest/import
		done
		[ $# -gt 0 ] || cell "" --tsan test --threaded guest
	done
	[ ${#failed[@]} -eq 0 ] || printf 'failed: %s\n' "${failed[@]}"
	[ ${#failed[@]} -eq 0 ]
}

# step TEXT COMMAND...: its output goes to $log, and is shown if it fails
step() {
	echo "$1"
	shift
	set +e
	(
		set -e
		"$@"
	) >>"$log" 2>&1
	local status=$?
	set -e
	[ $status -ne 0 ] || return 0
	tail -n 30 "$log" >&2
	echo "build.sh: that step failed; all of its output is in $log" >&2
	exit 1
}

demo() {
	local dir log guest targets=(demo-programs)
	if [ -n "$TOPIC" ] || [ "$variant" = unpatched ]; then
		echo "build.sh: the demo needs the whole series; leave out TOPIC and --unpatched" >&2
		exit 2
	fi
	[ $# -gt 0 ] || set -- mlx5
	log=$(folder)/demo.log
	mkdir -p "$(folder)"
	: >"$log"
	step "1/4 Installing packages (the log is $log)" "$top/buildlib/install-packages" lean guest
	choose_base
	dir=$(folder "${variant:-demo}")
	guest=("$top/buildlib/guest" --build "$dir" --modules unplug)
	if [[ " $* " == *" mlx5 "* ]]; then
		guest[-1]+=,connectx
		targets+=(mlx5)
	fi
	step "2/4 Building the libraries and rdma_prefork" build "${variant:-demo}" "${targets[@]}"
	step "3/4 Preparing the guest's kernel" "${guest[@]}" --prepare
	echo "4/4 Running the demo in the guest"
	exec "${guest[@]}" "$top/tests/guest/demo.sh" "$@"
}

if [ -n "$TOPIC" ] && ! grep -qxF "[$TOPIC]" "$top/buildlib/topics"; then
	echo "build.sh: there is no topic '$TOPIC'; choose from:" \
		"$(sed -n 's/^\[\(.*\)\]$/\1/p' "$top/buildlib/topics" | xargs)" >&2
	exit 2
fi
variant=
case ${1:-} in
--unpatched | --asan | --tsan)
	variant=${1#--}
	shift
	;;
esac
command=${1:-build}
[ $# -eq 0 ] || shift

case $command in
build)
	prepare build
	build "$variant" "$@"
	;;
guest)
	prepare build guest >&2
	build "$variant" >&2
	exec "$top/buildlib/guest" --build "$(folder "$variant")" "$@"
	;;
demo) demo "$@" ;;
test)
	[ "${1:-}" != --list ] || exec "$top/tests/run" "$@"
	prepare build compile guest test
	"$top/buildlib/unpack-packages"
	[ $# -gt 0 ] || set -- --once
	build_for_tests "$@"
	exec "$top/tests/run" --build "$(folder "$variant")" "$@"
	;;
test-matrix) test_matrix "$@" ;;
bench)
	prepare build guest test
	build "" test-programs
	build unpatched test-programs
	exec "$top/buildlib/guest" --build "$(folder)" --timeout 3600 "$top/tests/bench/run" "$@"
	;;
deb | rpm)
	prepare build "$command"
	exec "$top/buildlib/package" "$command" "$@"
	;;
test-deb)
	prepare build guest deb
	exec "$top/tests/packaging/upgrade" "$@"
	;;
conda)
	choose_base
	exec "$top/buildlib/package" conda "$@"
	;;
test-conda)
	prepare guest
	exec "$top/tests/packaging/conda" "$@"
	;;
on)
	prepare build guest
	exec "$top/buildlib/elsewhere" "$@"
	;;
test-release)
	prepare build guest
	build "" test-programs
	exec "$top/tests/release/run" "$(folder)"
	;;
test-toolchains)
	prepare compile
	"$top/buildlib/series" checkout --tree "$(folder)/src" --topic "$TOPIC"
	for toolchain in gcc-8 glibc-2.17; do
		"$top/buildlib/compile-as" $toolchain "$(folder)/src" "$(folder compile)/$toolchain"
		echo "The series compiles with $toolchain"
	done
	;;
each-patch)
	prepare build
	exec "$top/buildlib/compile-each" "$(folder each-patch)"
	;;
-h | --help | help) usage ;;
*)
	echo "build.sh: unknown command '$command'" >&2
	usage >&2
	exit 2
	;;
esac
