/** A small file that is read and replaced as a whole. Recipes access the disk only through this interface. */
export interface TextFile {
  /** Returns the text, or undefined if the file does not exist. */
  read(): Promise<string | undefined>;
  /** Replaces the text atomically: after a crash, the file has either the old text or the new. */
  write(text: string): Promise<void>;
}
