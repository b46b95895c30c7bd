#!/bin/sh
# Make the git repository that docs/tutorial.md uses: make-repository.sh FOLDER
# Authors and dates are fixed, so the commits have the same ids on every machine.
set -eu

sources=$(cd "$(dirname "$0")" && pwd)
mkdir "${1:?give the name of a new folder}"
cd "$1"

# The user's own settings, such as signing, would change the ids.
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
day=10

commit() {
    day=$((day + 1))
    git add --all
    GIT_AUTHOR_NAME=$1 GIT_AUTHOR_EMAIL=blur@example.org GIT_AUTHOR_DATE="2025-03-${day}T12:00:00Z" \
        GIT_COMMITTER_NAME=$1 GIT_COMMITTER_EMAIL=blur@example.org GIT_COMMITTER_DATE="2025-03-${day}T12:00:00Z" \
        git commit --quiet --message "$2"
}

edit() {
    sed "$2" "$1" > edited
    mv edited "$1"
}

git init --quiet --initial-branch main
cp "$sources"/*.c "$sources"/*.h "$sources/Makefile" .
printf '*.o\n/blur\n/optstat-runs/\n' > .gitignore
commit Ada "Release 1.0"
git tag v1.0

echo 'blur smooths a picture of noise, and prints its checksum.' > README.md
commit Ben "Add a README"

edit main.c 's/usage: blur PASSES/usage: blur PASSES, where PASSES is a number/'
commit Ada "Say what the argument is"

edit checksum.c 's/hash = /digest = /; s/(hash /(digest /; s/return hash/return digest/'
commit Ben "Tidy the checksum's loop"

edit Makefile 's/^CFLAGS.*/& -fstack-protector-strong -fno-strict-aliasing -ftrapv -fno-plt/'
commit Cy "Harden the build"

edit main.c 's/    return 0;/    return fflush(stdout) != 0;/'
commit Ada "Report a failure to write"

printf '\nclean:\n\trm -f blur *.o\n' >> Makefile
commit Cy "Add make clean"

echo 'Run it as ./blur 100.' >> README.md
commit Ben "Show how to run it"
