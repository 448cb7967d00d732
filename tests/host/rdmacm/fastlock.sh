#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: a signal does not let a waiter into a fastlock that is held
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cc -x c -I"$T_BUILD/upstream/include" -I"$T_TREE/librdmacm" -o "$scratch/lock" - <<'END'
#include <signal.h>
#include <sys/time.h>

#include "cma.h"

static fastlock_t lock;
static volatile sig_atomic_t signals;

static void tick(int signal)
{
	if (++signals == 20)
		fastlock_release(&lock);
}

int main(void)
{
	struct itimerval often = { { 0, 5000 }, { 0, 5000 } };

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = tick }, NULL);
	fastlock_init(&lock);
	fastlock_acquire(&lock);
	setitimer(ITIMER_REAL, &often, NULL);
	fastlock_acquire(&lock);
	return signals < 20;
}
END
"$scratch/lock"
