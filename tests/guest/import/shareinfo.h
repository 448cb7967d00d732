/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* Running a command, and checking what it has printed. */
#ifndef T_SHAREINFO_H
#define T_SHAREINFO_H

#include "helpers.h"

static char output[8192];

static inline void run(const char *command)
{
	FILE *pipe = T_CHECK(popen(command, "r"));

	output[fread(output, 1, sizeof(output) - 1, pipe)] = '\0';
	printf("$ %s\n%s", command, output);
	fflush(stdout);
	T_OK(pclose(pipe));
}

#define EXPECT(...)                                                            \
	do {                                                                   \
		char wanted[512];                                              \
		snprintf(wanted, sizeof(wanted), __VA_ARGS__);                 \
		if (!strstr(output, wanted))                                   \
			T_FAIL("the output lacks '%s'", wanted);               \
	} while (0)

#endif
