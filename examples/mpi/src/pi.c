/* Each rank integrates its share of 4 / (1 + x^2) from 0 to 1, and rank 0 adds them up. */
#include <mpi.h>
#include <stdio.h>

enum { STEPS = 1000000 };

int main(int argc, char **argv) {
    int rank, size;
    double share = 0, pi = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = rank; step < STEPS; step += size) {
        double x = (step + 0.5) / STEPS;
        share += 4 / (1 + x * x) / STEPS;
    }
    MPI_Reduce(&share, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks make pi %.8f\n", size, pi);
    return MPI_Finalize();
}
