// Package lab is a closed world in which to test sbx on Linux.
//
// A lab has two network namespaces joined by a veth pair: a "host", where sbx,
// its clients and the container daemons run, and an "internet", where the
// servers of a test listen. Nothing else is routable. The lab also has its own
// /etc, /run, users, resolver, certificate authority, cgroups and process tree,
// so several can run at once and nothing outlives one.
package lab
