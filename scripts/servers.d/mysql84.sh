# MySQL 8.4 from conda-forge, set up like MySQL 9. It prints the same variables, so the tests use whichever of the two
# was started last.

source "$scripts/servers.d/mysql.sh"
port=([client]=13384)

fetch() {
    micromamba create --yes --quiet --prefix "$home/conda" --override-channels --channel conda-forge \
        mysql-server=8.4 mysql-client=8.4
}
