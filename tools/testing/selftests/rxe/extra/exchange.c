// SPDX-License-Identifier: GPL-2.0-only
/* Two MPI ranks exchange messages of every protocol, from buffers that come and go. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
	int rank, wrong = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int round = 0; round < 30; round++) {
		size_t length = 1 << 2 * (round % 11);
		char *out = malloc(length), *in = malloc(length);

		memset(out, round + rank, length);
		MPI_Sendrecv(out, length, MPI_CHAR, !rank, 0, in, length, MPI_CHAR, !rank, 0,
			     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		wrong += *in != round + !rank || memcmp(in, in + 1, length - 1);
		free(out);
		free(in);
	}
	MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	printf("rank %d has %d wrong\n", rank, wrong);
	MPI_Finalize();
	return 0;
}
