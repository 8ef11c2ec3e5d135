// SPDX-License-Identifier: GPL-2.0-only
/* Each rank checks an MPI_Allreduce of 64 KiB, and says where it ran. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT	16384

static int own[COUNT], sums[COUNT];

int main(int argc, char **argv)
{
	int rank, size, wrong = 0;
	char host[64];

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	for (int i = 0; i < COUNT; i++)
		own[i] = i * (rank + 1);
	MPI_Allreduce(own, sums, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < COUNT; i++)
		wrong += sums[i] != i * size * (size + 1) / 2;
	gethostname(host, sizeof(host));
	printf("rank %d on %s with %s has %d wrong\n", rank, host, getenv("RXE_DEVICE"), wrong);
	MPI_Finalize();
	return !!wrong;
}
