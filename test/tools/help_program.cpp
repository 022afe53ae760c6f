// An MPI program in which every rank has the same trouble.
#include <mpi.h>

#include "contrib/ompi/launcher_help.hpp"

int main(int count, char** arguments) {
    MPI_Init(&count, &arguments);
    moor::ompi::show_once_per_job({"port", "1", "the port is down"});
    MPI_Barrier(MPI_COMM_WORLD);
    moor::ompi::report_job_repeats();
    return MPI_Finalize();
}
