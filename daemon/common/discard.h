/* Closing what a client has passed. That can block for as long as the client likes: a file of its
 * own FUSE mount waits for it, and so does a socket that lingers. */
#ifndef GPUD_DAEMON_COMMON_DISCARD_H
#define GPUD_DAEMON_COMMON_DISCARD_H

void discard_descriptor(int descriptor);

/* For a client's connection, whose unread messages may carry such descriptors. */
void discard_connection(int socket);

#endif
