/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
#ifndef T_SAID_H
#define T_SAID_H

#include "helpers.h"

void t_catch_stderr(void);
/* What was printed since the last call. */
const char *t_take_said(void);
void t_said(const char *file, int line, const char *words);

/* Requires one line with these words, which may take a while to come. */
#define T_SAID(words) t_said(__FILE__, __LINE__, words)
#define T_SILENT() T_SAID("")

#endif
