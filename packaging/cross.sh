# shellcheck shell=bash
# Sourced, from the top of the checkout, by the scripts that build for ARM.

declare -A TRIPLE=([armhf]=armv7-unknown-linux-gnueabihf [arm64]=aarch64-unknown-linux-gnu [amd64]=x86_64-unknown-linux-gnu)
declare -A GNU_NAME=([armhf]=arm-linux-gnueabihf [arm64]=aarch64-linux-gnu [amd64]=x86_64-linux-gnu)
# Raspberry Pi OS calls ARMv6 "armhf" too.
TRIPLE[armv6]=arm-unknown-linux-gnueabihf GNU_NAME[armv6]=arm-linux-gnueabihf
# That of Raspberry Pi OS 11.
ARMV6_GLIBC=2.31
# shellcheck disable=SC2034
VERSION=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
CROSS=$PWD/target/cross
export CARGO_TARGET_DIR=$CROSS

fail() {
    echo "error: $*" >&2
    exit 1
}

# Unpacks Debian's Rust, which comes with standard libraries for ARM, and any other packages named. It needs no root and
# changes nothing outside target/cross.
unpack_debian_rust() (
    host=$(dpkg --print-architecture)
    rm -rf "$CROSS/apt" "$CROSS/rust"
    mkdir -p "$CROSS/apt/lists/partial"
    cd "$CROSS/apt" || exit
    apt=(apt-get -qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)")
    for architecture in armhf arm64 amd64; do
        apt+=(-o APT::Architectures::="$architecture")
    done
    "${apt[@]}" update
    "${apt[@]}" download rustc-web libstd-rust-web-dev:{armhf,arm64,amd64} "$@"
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

# Debian's libraries for 32-bit ARM are ARMv7, those of Rust and of C alike. So Rust's is built from its source, and zig
# links with its own start-up code.
prepare_armv6() {
    [[ -d $CROSS/rust/usr/lib/rustlib/src ]] || unpack_debian_rust rust-web-src
    export RUSTC=$CROSS/rustc
    [[ -x $CROSS/zig/bin/pip ]] || python3 -m venv "$CROSS/zig"
    "$CROSS/zig/bin/pip" install --quiet --disable-pip-version-check cargo-zigbuild==0.24.1 ziglang==0.17.1
}

# Sets cargo up for these architectures, with the usual rustc if it has their targets.
prepare() {
    local architecture linker
    for architecture; do
        [[ -v TRIPLE[$architecture] ]] || fail "unknown architecture '$architecture': use armv6, armhf, arm64 or amd64"
        linker=${GNU_NAME[$architecture]}-gcc
        command -v "$linker" > /dev/null || fail "$linker is missing: install gcc-${GNU_NAME[$architecture]//_/-}"
        if [[ $architecture == armv6 ]]; then
            prepare_armv6
            continue
        fi
        export "CARGO_TARGET_$(tr a-z- A-Z_ <<< "${TRIPLE[$architecture]}")_LINKER=$linker"
        if [[ ! -d $(rustc --print target-libdir --target "${TRIPLE[$architecture]}") ]]; then
            [[ -x $CROSS/rustc ]] || unpack_debian_rust
            export RUSTC=$CROSS/rustc
        fi
    done
}

# Builds the command and the driver for an architecture, into the directory that BUILT then names.
build() {
    local profile=${PROFILE:-dist}
    local what=(--profile "$profile" -p quadrille -p quadrille-icd)
    BUILT=$CROSS/${TRIPLE[$1]}/${profile/#dev/debug}
    if [[ $1 == armv6 ]]; then
        PATH=$CROSS/zig/bin:$PATH RUSTC_BOOTSTRAP=1 \
            cargo-zigbuild zigbuild -Zbuild-std "${what[@]}" --target "${TRIPLE[$1]}.$ARMV6_GLIBC" --config "profile.$profile.strip=false"
        packaging/check-armv6 "$BUILT/quadrille" "$BUILT/libquadrille_opencl.so"
    else
        cargo build "${what[@]}" --target "${TRIPLE[$1]}"
    fi
}
