# shellcheck shell=bash
# Installing packages and building, for the scripts that do both. They set $top, the source folder.
: "${top:?}"

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    tail -n 60 <<<"$output" >&2
    die "failed: $*"
}

# install_packages PURPOSE...: installs what is missing of contrib/debian-packages.
install_packages() {
    local wanted missing as_root=()
    # Elsewhere, configure names what is missing.
    command -v dpkg-query >/dev/null || return 0
    wanted=$(awk -v purposes=" $* " 'index(purposes, " " $1 " ") { for (i = 2; i <= NF; i++) print $i }' \
        "$top/contrib/debian-packages")
    mapfile -t missing < <(grep -vxFf <(dpkg-query -Wf '${db:Status-Status} ${Package}\n' |
        sed -n 's/^installed //p') <<<"$wanted" | grep .)
    ((${#missing[@]} > 0)) || return 0

    echo "Installing ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    # One broken source of packages need not be the one that has these.
    "${as_root[@]}" apt-get update -qq || true
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y --no-install-recommends "${missing[@]}"
}

# Whether autogen.sh has run, and saw the components that are there now.
is_generated() (
    cd "$top" && [[ -f configure ]] &&
        cmp -s <(find components -name local.am | LC_ALL=C sort) <(sed -n 's/^include //p' components/all.am)
)

# configure_in FOLDER [OPTION...]: configures a build that installs into its own prefix/, unless
# that is done. Sets $build to where it is.
configure_in() {
    local sources=$top
    build=$(realpath -m "$1")
    shift
    [[ $top$build != *[[:space:]\"\'\#\$\&\\\`]* ]] ||
        die "Autotools cannot build in a path with blanks or shell characters: $top, $build"
    is_generated || quietly "$top/autogen.sh"

    # The user's own build may install anywhere, so it is left as it is.
    if [[ -f $build/Makefile ]] && ! grep -qxF "prefix = $build/prefix" "$build/Makefile"; then
        build+=/build-local
    fi
    mkdir -p "$build"
    # Autoconf refuses a second build of sources that are configured in place; a copy will do.
    if [[ -f $top/config.status ]]; then
        grep -qF 'S["WITH_TESTS_TRUE"]=""' "$top/config.status" ||
            die "$top is configured without some of moor; run make distclean there first"
        sources=$build/.moor-sources
        quietly make -C "$top" distdir distdir="$sources"
    fi
    [[ $(sed -n 's/^abs_top_srcdir = //p' "$build/Makefile" 2>/dev/null) -ef $sources ]] ||
        quietly env -C "$build" "$sources/configure" --prefix="$build/prefix" --with-verbs --with-ompi "$@"
}

# make_in FOLDER TARGET...
make_in() {
    quietly make -C "$1" -j "${JOBS:-$(nproc)}" "${@:2}"
}
