// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Reading what the libraries print.
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "said.h"

static int caught;

void t_catch_stderr(void)
{
	caught = memfd_create("stderr", 0);
	T_OK(fcntl(caught, F_SETFL, O_APPEND));
	/* The descriptor stays, for failed checks and the sanitizers */
	stderr = T_CHECK(fdopen(caught, "a"));
	setbuf(stderr, NULL);
}

const char *t_take_said(void)
{
	static char text[8192];
	ssize_t length = pread(caught, text, sizeof(text) - 1, 0);

	T_CHECK(length >= 0);
	text[length] = '\0';
	if (length)
		T_OK(ftruncate(caught, 0));
	fputs(text, stdout);
	return text;
}

void t_said(const char *file, int line, const char *words)
{
	const char *text = t_take_said();
	double end = t_now() + 20;

	while (*words && !*text && t_now() < end) {
		usleep(100000);
		text = t_take_said();
	}
	if (*words ? !strstr(text, words) || strchr(text, '\n')[1] : *text)
		t_fail(file, line, "printed \"%s\", not one line with \"%s\"", text, words);
}
