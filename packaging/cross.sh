# shellcheck shell=bash
# Sourced, from the top of the checkout, by the scripts that build for ARM.

declare -A TRIPLE=([armhf]=armv7-unknown-linux-gnueabihf [arm64]=aarch64-unknown-linux-gnu [amd64]=x86_64-unknown-linux-gnu)
declare -A GNU_NAME=([armhf]=arm-linux-gnueabihf [arm64]=aarch64-linux-gnu [amd64]=x86_64-linux-gnu)
CROSS=$PWD/target/cross
export CARGO_TARGET_DIR=$CROSS

fail() {
    echo "error: $*" >&2
    exit 1
}

# Unpacks Debian's Rust, which comes with standard libraries for ARM. It needs no root and changes nothing outside
# target/cross.
unpack_debian_rust() (
    host=$(dpkg --print-architecture)
    rm -rf "$CROSS/apt" "$CROSS/rust"
    mkdir -p "$CROSS/apt/lists/partial"
    cd "$CROSS/apt" || exit
    apt=(apt-get -qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)")
    for architecture in "${!TRIPLE[@]}"; do
        apt+=(-o APT::Architectures::="$architecture")
    done
    "${apt[@]}" update
    "${apt[@]}" download rustc-web libstd-rust-web-dev:{armhf,arm64,amd64}
    depends_on() { dpkg-deb --field "$1"_*_"$host".deb Depends | grep -o "$2[0-9.]*" | head -n 1; }
    library=$(depends_on libstd-rust-web-dev libstd-rust-web-)
    "${apt[@]}" download "$library"
    "${apt[@]}" download "$(depends_on "$library" libllvm)"
    for package in *.deb; do
        dpkg-deb --extract "$package" "$CROSS/rust"
    done
    cat > "$CROSS/rustc" <<'END'
#!/bin/sh
usr=$(dirname "$0")/rust/usr
LD_LIBRARY_PATH=$usr/lib:$usr/lib/$(uname -m)-linux-gnu exec "$usr/bin/rustc" --sysroot "$usr" "$@"
END
    chmod +x "$CROSS/rustc"
    rm -r "$CROSS/apt"
)

# Sets cargo up for these Debian architectures, with the usual rustc if it has their targets.
prepare() {
    local architecture linker
    for architecture; do
        [[ -v TRIPLE[$architecture] ]] || fail "unknown architecture '$architecture': use armhf, arm64 or amd64"
        linker=${GNU_NAME[$architecture]}-gcc
        command -v "$linker" > /dev/null || fail "$linker is missing: install gcc-${GNU_NAME[$architecture]//_/-}"
        export "CARGO_TARGET_$(tr a-z- A-Z_ <<< "${TRIPLE[$architecture]}")_LINKER=$linker"
        if [[ ! -d $(rustc --print target-libdir --target "${TRIPLE[$architecture]}") ]]; then
            [[ -x $CROSS/rustc ]] || unpack_debian_rust
            export RUSTC=$CROSS/rustc
        fi
    done
}

# Builds the command and the driver for an architecture, into the directory that BUILT then names.
build() {
    local profile=${PROFILE:-release}
    cargo build --profile "$profile" --target "${TRIPLE[$1]}" -p quadrille -p quadrille-icd
    # shellcheck disable=SC2034
    BUILT=$CROSS/${TRIPLE[$1]}/${profile/#dev/debug}
}
